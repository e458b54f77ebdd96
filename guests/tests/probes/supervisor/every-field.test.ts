/** This runs in the probe's project. No real view has every field at once, so no scenario can stand in for it. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import app from "./app.js";
import { View } from "./sdk/index.js";

const read = (file: string) => JSON.parse(readFileSync(file, "utf8"));

test("every_field_of_a_view_and_of_the_actions", () => {
  const { answer } = app.supervise(new View(read("view.json")), {});
  assert.deepEqual(JSON.parse(JSON.stringify(answer)), read("actions.json"));
});
