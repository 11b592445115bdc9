description: Implements the goal in --input, reviews it once, and revises it.
steps:
  - id: implement
    agent: worker
    task: |-
      {input}
  - id: review
    agent: reviewer
    task: |-
      Review the files that were just changed for this goal:

      {input}

      The author's report, which you should check rather than trust:

      <previous>
  - id: revise
    agent: worker
    task: |-
      This goal has been implemented and reviewed:

      {input}

      The author's report:

      {steps.implement}

      The review:

      <previous>

      Fix each finding that is right, and say why you reject any other. If there is nothing to fix,
      change nothing. Then report on the work as a whole.
