/** What is submitted to Ray. */

import { type Document, put, show } from "./document.js";

/** What to submit. */
export class Request {
  /** `body` is that of Ray's `POST /api/jobs/`, without an id. */
  constructor(readonly body: Document) {}

  /** The command that Ray runs. */
  get entrypoint(): string {
    return this.body.entrypoint ?? "";
  }

  set entrypoint(command: string) {
    this.body.entrypoint = command;
  }

  /** Sets a variable for the driver and its tasks. */
  setEnv(name: string, value: string): void {
    this.body.runtime_env ??= {};
    this.body.runtime_env.env_vars ??= {};
    putText(this.body.runtime_env.env_vars, name, value);
  }

  /** Sets an entry of the metadata that Ray stores with the job. */
  setMetadata(key: string, value: string): void {
    this.body.metadata ??= {};
    putText(this.body.metadata, key, value);
  }
}

function putText(map: Document, key: string, value: string): void {
  // What comes from a document has any type, and Ray would say so only once the cluster is running.
  if (typeof value !== "string") {
    throw new TypeError(`the value of ${key} must be a string, not ${show(value)}`);
  }
  put(map, key, value);
}
