"""What can be done about an incident: redrive, rollback, settling and dismissal.

- Requests come in at `kinds` and `requests` (a redrive), `rollback`, `settling`, `dismissing`, `bulk` and `stored`.
- `history` reads the ended run as a `Past`, which all the rest works on.
- `body_plan.plan` makes the new journal, with no store: `planning` says which outcomes stand, `plan` and `effects`
  copy them, and `refusals` and `moved_work` guard against edits.
- `verifying` and `settling` get the answers about actions in doubt, and `answers` applies them.
- Parked work inside other work is found by `relatives` and `nested`, redriven by `takeover`, and guarded by
  `undone_steps`. `same_items` says which item of a loop in one run is which in another.
"""
