import { test } from "node:test";

import app from "./app.js";
import { assertPasses, cases } from "./sdk/testing.js";

for (const file of cases("cases")) {
  test(file, () => assertPasses(app, file));
}
