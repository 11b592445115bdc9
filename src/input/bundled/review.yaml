description: Has three reviewers read the diff on stdin, merges their findings, and exits with 5 on a blocker.
steps:
  - id: reviews
    parallel:
      - id: correctness
        agent: reviewer
        task: |-
          Review this diff for wrong results, lost data, races, and unhandled errors or edge cases.

          <previous>
      - id: security
        agent: reviewer
        task: |-
          Review this diff for security holes: injection, missing checks of access, leaked secrets and
          unsafe defaults.

          <previous>
      - id: tests
        agent: reviewer
        task: |-
          Review this diff for broken interfaces, behaviour that no test covers, and tests that it weakens.

          <previous>
  - id: findings
    agent: reviewer
    task: |-
      Merge these reviews of one diff. Check each finding against the code, drop those that are wrong,
      and keep one of those that say the same. A blocker is a defect with which the change must not
      be merged.

      {steps.reviews}
    schema:
      type: object
      additionalProperties: false
      required: [blockers, others]
      properties:
        blockers: &findings
          type: array
          items:
            type: object
            additionalProperties: false
            required: [file, line, problem, fix]
            properties:
              file: {type: string}
              line: {type: integer}
              problem: {type: string}
              fix: {type: string}
        others: *findings
    fail_if: blockers != []
