name: expenses
vars: {approver: boss@example.com}
notifications:
  - events: [GROUP_OPENED, GROUP_RESOLVED]
    email: {to: ops@example.com}
