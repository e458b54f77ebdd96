/** TypeScriptPolicy: no container may be named as one of the config's `forbiddenNames`. */

import { Policy, Violation, setting } from "./sdk/index.js";

export default new Policy({
  name: "TypeScriptPolicy",
  version: "0.1.0",
  config: setting.object({ forbiddenNames: setting.list(setting.string) }),
  *validate(subject, config) {
    for (const { name, field } of subject.containers()) {
      if (config.forbiddenNames.includes(name)) yield new Violation(field, "has a forbidden name. Rename it");
    }
  },
});
