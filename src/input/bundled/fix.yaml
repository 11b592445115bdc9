description: Implements the goal in --input, and mends it until the tests pass and a reviewer approves.
inputs:
  test:
    description: The command that runs the tests
    command: true
steps:
  - id: implement
    agent: worker
    task: |-
      {input}

      Afterwards your work will be reviewed, and tested with: {inputs.test}
  - id: rounds
    max_rounds: 4
    until: [status.test == ok, steps.review.verdict == approve]
    repeat:
      - id: test
        run: eval "$TEST"
        env: {TEST: "{inputs.test}"}
        read_only: true
        may_fail: true
        timeout: 30m
      - id: review
        if: status.test == ok
        agent: reviewer
        task: |-
          Review these changes, which pass their tests. They were made for this goal:

          {input}

          Approve them unless they miss the goal, weaken a test, or have a defect that must be fixed.

          {steps.diff}
        schema:
          type: object
          additionalProperties: false
          required: [verdict, findings]
          properties:
            verdict: {type: string, enum: [approve, revise]}
            findings:
              description: What must change, each with its file and line.
              type: array
              items: {type: string}
      - id: mend
        continue: implement
        task: |-
          The work is not done yet. Fix the cause of each failure, and each finding that is right. Say
          why you reject any other, and then report on the work as a whole.

          The tests printed:

          {steps.test}

          The reviewer's findings, which there are only once the tests pass:

          {steps.review.findings?}
  - id: report
    description: The worker's last report
    run: printf '%s\n' "${LAST:-$(cat)}"
    env: {LAST: "{steps.mend?}"}
    stdin: "{steps.implement}"
    read_only: true
