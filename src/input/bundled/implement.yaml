description: Scouts, plans and implements the goal in --input.
steps:
  - id: scout
    agent: scout
    task: |-
      Find the code, tests and conventions that matter for this goal:

      {input}
  - id: plan
    agent: planner
    task: |-
      Plan this goal:

      {input}

      A scout's notes on the code:

      <previous>
  - id: implement
    agent: worker
    task: |-
      Implement this goal:

      {input}

      The plan:

      <previous>
