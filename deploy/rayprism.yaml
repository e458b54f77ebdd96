# Generated from deploy/chart by "make generate". The CRDs are in crds/.
apiVersion: v1
kind: Namespace
metadata: {name: rayprism}
---
# Source: rayprism/templates/operator.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rayprism
  namespace: rayprism
  labels:
    app.kubernetes.io/name: rayprism
    app.kubernetes.io/instance: rayprism
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: rayprism
      app.kubernetes.io/instance: rayprism

---
# Source: rayprism/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "rayprism"
  namespace: rayprism
  labels:
    app.kubernetes.io/name: rayprism
    app.kubernetes.io/instance: rayprism
---
# Source: rayprism/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rayprism.rayprism
rules:
  - {apiGroups: [rayprism.dev], resources: [submissionmodes, raypolicies], verbs: [get, list, watch]}
  - {apiGroups: [rayprism.dev], resources: [submissionmodes/status, raypolicies/status], verbs: [patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [rayprism.rayprism], verbs: [get, list, watch, patch]}
  # To notice a KubeRay that runs in another namespace.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [ray-operator-leader], verbs: [list]}
  - {apiGroups: [ray.io], resources: [rayjobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [ray.io], resources: [rayservices], verbs: [get, list, watch, patch]}
  - {apiGroups: [ray.io], resources: [raycronjobs], verbs: [get, list, watch]}
  - {apiGroups: [ray.io], resources: [rayjobs/status, rayclusters/status, rayservices/status, raycronjobs/status], verbs: [patch]}
  - {apiGroups: [ray.io], resources: [rayjobs/finalizers, rayclusters/finalizers, rayservices/finalizers, raycronjobs/finalizers], verbs: [update]}
  - {apiGroups: [rayprism.dev], resources: [rayclusterpools], verbs: [get, list, watch]}
  - {apiGroups: [rayprism.dev], resources: [rayclusterpools/status], verbs: [patch]}
  - {apiGroups: [rayprism.dev], resources: [rayclusterpools/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods, services, configmaps], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  # A submitter has the only copy of a job's log once the head is lost.
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # Only an event says why a submitter's Pod was refused, or a volume cannot be mounted.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # Saved logs leave room under a quota on ConfigMaps.
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]}
  # A RayService's endpoints, and its incremental upgrades.
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gateways, httproutes], verbs: [get, list, watch, create, patch, delete]}
  # Token auth.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create]}
  # A pool's idle clusters, where Ray cannot check a token.
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create]}
  # The autoscaler's account. The operator can grant only what it has itself.
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, watch, create]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, list, watch, create]}
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
  # enableIngress.
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [route.openshift.io], resources: [routes], verbs: [get, list, watch, create]}
---
# Source: rayprism/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rayprism.rayprism.edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [ray.io], resources: [rayjobs, rayclusters, rayservices, raycronjobs], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [rayprism.dev], resources: [rayclusterpools, rayclusterpools/scale], verbs: [create, update, patch, delete, deletecollection]}
---
# Source: rayprism/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rayprism.rayprism.view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [ray.io], resources: [rayjobs, rayclusters, rayservices, raycronjobs], verbs: [get, list, watch]}
  - {apiGroups: [rayprism.dev], resources: [rayclusterpools, rayclusterpools/scale], verbs: [get, list, watch]}

---
# Source: rayprism/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rayprism.rayprism
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: rayprism.rayprism}
subjects:
  - {kind: ServiceAccount, name: "rayprism", namespace: rayprism}
---
# Source: rayprism/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rayprism
  namespace: rayprism
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [ray-operator-leader], verbs: [get, patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  # The webhook's certificate.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [rayprism.rayprism-tls], verbs: [list, watch, patch]}
---
# Source: rayprism/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rayprism
  namespace: rayprism
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rayprism}
subjects:
  - {kind: ServiceAccount, name: "rayprism", namespace: rayprism}
---
# Source: rayprism/templates/operator.yaml
apiVersion: v1
kind: Service
metadata:
  name: rayprism
  namespace: rayprism
  labels:
    app.kubernetes.io/name: rayprism
    app.kubernetes.io/instance: rayprism
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: rayprism
    app.kubernetes.io/instance: rayprism
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
# Source: rayprism/templates/webhook.yaml
apiVersion: v1
kind: Service
metadata:
  name: rayprism-webhook
  namespace: rayprism
  labels:
    app.kubernetes.io/component: webhook
spec:
  selector:
    app.kubernetes.io/name: rayprism
    app.kubernetes.io/instance: rayprism
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# Source: rayprism/templates/operator.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rayprism
  namespace: rayprism
  labels:
    app.kubernetes.io/name: rayprism
    app.kubernetes.io/instance: rayprism
spec:
  replicas: 2
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}
  selector:
    matchLabels:
      app.kubernetes.io/name: rayprism
      app.kubernetes.io/instance: rayprism
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rayprism
        app.kubernetes.io/instance: rayprism
    spec:
      serviceAccountName: "rayprism"
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: rayprism
              app.kubernetes.io/instance: rayprism
      containers:
        - name: operator
          image: rayprism:0.1.0
          imagePullPolicy: IfNotPresent
          args:
            - operator
            - "--webhook=rayprism.rayprism"
          env:
            - {name: RAYPRISM_CACHE, value: /tmp/cache}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8082}
            - {name: webhook, containerPort: 9443}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 3
            timeoutSeconds: 3
          resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"250m","memory":"64Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
# Source: rayprism/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: rayprism.rayprism
  labels:
    app.kubernetes.io/name: rayprism
    app.kubernetes.io/instance: rayprism
webhooks:
  # The operator adds caBundle.
  - name: workloads.rayprism.dev
    clientConfig:
      service: {name: rayprism-webhook, namespace: rayprism, path: /validate}
    rules:
      - {apiGroups: [ray.io], apiVersions: [v1], resources: [rayjobs, rayclusters, rayservices, raycronjobs], operations: [CREATE, UPDATE]}
      - {apiGroups: [rayprism.dev], apiVersions: [v1alpha1], resources: [rayclusterpools], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: not-the-operator
        expression: request.userInfo.username != 'system:serviceaccount:rayprism:rayprism'
      - name: not-being-deleted
        expression: "!has(object.metadata.deletionTimestamp)"
    # The reconciler enforces the same rules.
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]

---
# Source: rayprism/templates/flow-schema.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: rayprism.rayprism.lease
  labels:
    app.kubernetes.io/name: rayprism
    app.kubernetes.io/instance: rayprism
spec:
  priorityLevelConfiguration: {name: leader-election}
  # This is the precedence that Kubernetes gives to the elections of its own controllers in kube-system.
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: "rayprism", namespace: "rayprism"}
      resourceRules:
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch], namespaces: ["rayprism"]}
