/** @NAME@: has the operator submit the job, with the variables in the mode's `config.env` added to it. */

import { Mode, http, parseConfig, setting } from "./sdk/index.js";

const Config = setting.object({ env: setting.optional(setting.map(setting.string), {}) });

export default new Mode({
  name: "@NAME@",
  version: "0.1.0",
  config: Config,
  validate: http.validate,
  reconcile(snapshot) {
    const config = parseConfig(Config, snapshot.config);
    const request = snapshot.request();
    for (const [name, value] of Object.entries(config.env)) {
      request.setEnv(name, value);
    }
    return http.plan(snapshot, request);
  },
});
