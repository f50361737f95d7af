name: Tell someone
triggers:
  - id: failure
    error: {}
steps:
  # Replace `log` with `email`, `slack` or `telegram` to reach a person.
  - action: log
    with:
      level: error
      # Stuck work and a missed schedule have no failed step.
      message: >-
        {{ failure.failed_workflow_id }} needs a look ({{ failure.failed_node or failure.incident.kind }}):
        {{ failure.error_message }}
