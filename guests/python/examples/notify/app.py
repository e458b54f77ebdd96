"""Notify: tells the endpoint `hook`, once, how each RayJob has ended."""

from rayprism_sdk import Actions, NoConfig, Policy, View


def supervise(view: View, _config: NoConfig, actions: Actions) -> None:
    if view.result is None or view.phase not in ("Complete", "Failed"):
        return
    body = {
        "job": view.resource.name,
        "namespace": view.resource.namespace,
        "phase": view.phase,
        "cause": view.result.cause,
        # A request may have 8 KiB, and JSON can take six bytes for a character.
        "message": view.result.message[:1000],
    }
    result = actions.call("ended", "hook", body=body)
    if result and result.answered:
        actions.output("notified", "true")
        if not result.ok:
            actions.warn("NotificationRefused", f"The hook answered with the status {result.status}.")


policy = Policy("Notify", "0.1.0", config=NoConfig, supervise=supervise, calls=["hook"])
