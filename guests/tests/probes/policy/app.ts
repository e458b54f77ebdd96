/** The Defaults example, which also says what it is shown of a workload that has the label `probe`. */

import example from "./example.js";
import { Policy, type Subject, Violation } from "./sdk/index.js";
import * as supervisor from "./supervisor.js";

function* validate(subject: Subject) {
  yield* supervisor.validate(subject);
  if (subject.label("probe") === "raise") {
    console.log("about to", "fail");
    throw new RangeError("no cheese");
  }
  if (subject.label("probe") !== "every-field") return;
  for (const pods of subject.pods) {
    const images = [...pods.containers, ...pods.imageVolumes].map((holder) => holder.image).join("+");
    yield new Violation(pods.field, `${pods.role} x${pods.maxCount}: ${images}, ${pods.resources.memory}`);
  }
  const total = subject.totals.resources.memory?.value;
  throw new Violation("/cluster/spec", `${subject.totals.workers} and ${total} in ${subject.namespace.name}`);
}

export default new Policy({ ...example.options, ...supervisor.options, validate });
