description: Scouts the code and plans the goal in --input.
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
