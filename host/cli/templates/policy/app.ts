/** @NAME@: no container may be named as one of the config's `forbiddenNames`. */

import { Policy, Violation, setting } from "./sdk/index.js";

export default new Policy({
  name: "@NAME@",
  version: "0.1.0",
  config: setting.object({ forbiddenNames: setting.list(setting.string) }),
  *validate(subject, config) {
    for (const container of subject.containers()) {
      if (config.forbiddenNames.includes(container.name)) {
        yield new Violation(container.field, "has a forbidden name. Rename it");
      }
    }
  },
});
