-- Argo CD's health check for a RayJob. It goes in argocd-cm, under resource.customizations.health.ray.io_RayJob.
local status = obj.status or {}
local phase = status.jobDeploymentStatus
local by_phase = {Complete = "Healthy", Failed = "Degraded", ValidationFailed = "Degraded", Suspended = "Suspended"}

for _, condition in ipairs(status.conditions or {}) do
  if condition.type == "ModeHealthy" and condition.status == "False" and by_phase[phase] == nil then
    return {status = "Degraded", message = condition.message}
  end
end
return {status = by_phase[phase] or "Progressing", message = status.message or phase or "No operator has started it."}
