version: 1
id: review-pr
description: Review the pull request that --pull names. You select findings to fix, post or challenge.
purpose: review
tier: basic
steps:
  - {id: review, kind: component, use: pull-review}
