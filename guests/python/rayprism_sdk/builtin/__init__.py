"""The four built-in modes. Each has a `describe`, a `validate` and a `plan` to build on, and the whole `mode`.

They give the plans of the operator's own, and use only the SDK's public names, so each can be copied and changed.
"""
