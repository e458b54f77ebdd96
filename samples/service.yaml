# A Serve application, with its code in a ConfigMap. Requests go to the Service hello-serve-svc, on port 8000.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hello-code
data:
  hello.py: |
    from ray import serve

    @serve.deployment
    class Greeter:
        def __init__(self, greeting):
            self.greeting = greeting.capitalize()

        def __call__(self, request):
            return self.greeting

    def app(args):
        return Greeter.bind(args["greeting"])
---
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: hello
spec:
  # An edit here is deployed on the running cluster.
  serveConfigV2: |
    applications:
      - name: hello
        import_path: hello:app
        args: {greeting: hello}
  # An edit here starts a new cluster, which takes the requests over once it serves.
  rayClusterConfig:
    rayVersion: 2.55.0
    headGroupSpec:
      template:
        spec:
          containers:
            - name: ray-head
              image: rayproject/ray:2.55.0
              env: [{name: PYTHONPATH, value: /code}]
              volumeMounts: [{name: code, mountPath: /code}]
              resources:
                requests: {cpu: 200m, memory: 1Gi}
                limits: {memory: 3Gi}
          volumes: [{name: code, configMap: {name: hello-code}}]
