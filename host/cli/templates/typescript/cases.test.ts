import { test } from "node:test";

import app from "./app.js";
import { assertPasses, casesAndScenarios } from "./sdk/testing.js";

for (const file of casesAndScenarios(".")) {
  test(file, () => assertPasses(app, file));
}
