labels: {expense: "{{ input.id }}"}
input:
  type: object
  required: [id, amount]
  properties: {id: {type: string}, amount: {type: number}}
steps:
  - id: ask
    action: email
    idempotent: true # a second mail is better than a doubt
    with:
      to: "{{ vars.approver }}"
      subject: "Expense {{ input.id }} of {{ input.amount }}"
      text: |
        Approve: {{ link('approval', {approved: true}) }}
        Reject: {{ link('approval', {approved: false}) }}

  - id: answer
    wait_for: approval
    timeout: 7d
    remind:
      every: 20s # days, in real life
      steps:
        - id: nudge
          action: email
          idempotent: true
          continue_on_error: true # the first mail's links still work
          with:
            to: "{{ vars.approver }}"
            subject: "Reminder: expense {{ input.id }}"
            text: |
              Approve: {{ link('approval', {approved: true}) }}
              Reject: {{ link('approval', {approved: false}) }}

output: "{{ 'approved' if answer.approved else 'rejected' }}"
