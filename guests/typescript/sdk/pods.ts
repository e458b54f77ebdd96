/** Helpers for a mode's own Pods, which should run wherever the head can. Each function changes its first argument. */

import { type Document, clone } from "./document.js";

/** Copies from `source` those of `fields` that `target` leaves unset. */
export function inherit(target: Document, source: Document | undefined, fields: string[]): void {
  for (const field of fields) {
    const isUnset = target[field] == null || target[field] === "";
    if (isUnset && source?.[field] != null) {
      target[field] = clone(source[field]);
    }
  }
}

/** Gives a container the head's image, pull policy and security context, where it has none of its own. */
export function inheritContainer(container: Document, headSpec: Document): void {
  inherit(container, headSpec.containers?.[0], ["image", "imagePullPolicy", "securityContext"]);
}

/**
 * Gives a Pod the head's pull secrets, security context and service account, where it has none of its own.
 * The account's token is mounted only if the spec asks for it.
 */
export function inheritPod(podSpec: Document, headSpec: Document): void {
  inherit(podSpec, headSpec, ["imagePullSecrets", "securityContext"]);
  const account = serviceAccount(headSpec);
  if (account && !serviceAccount(podSpec)) {
    const inherited = { serviceAccountName: account, automountServiceAccountToken: false };
    inherit(podSpec, inherited, Object.keys(inherited));
  }
}

/** Returns the service account that a Pod's spec names, in the current field or in the deprecated one. */
function serviceAccount(podSpec: Document): string | undefined {
  return podSpec.serviceAccountName || podSpec.serviceAccount;
}

/** Gives a container's variable exactly this value, which Kubernetes then leaves unexpanded. */
export function setEnv(container: Document, name: string, value: string): void {
  const others = (container.env ?? []).filter((variable: Document) => variable.name !== name);
  // The replacement is a function, since as a string `$$` would stand for one dollar sign.
  const escaped = value.replaceAll("$", () => "$$");
  container.env = [...others, { name, value: escaped }];
}
