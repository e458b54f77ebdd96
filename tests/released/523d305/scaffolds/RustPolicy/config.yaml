forbiddenNames:
- debug
