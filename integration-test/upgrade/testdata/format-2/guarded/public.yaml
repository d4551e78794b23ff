steps:
  - name: database
    files: https://acct.blob.core.windows.net/hooks/job.sh
    secrets: TOKEN
    run: mark; mkdir -p data; echo row >>data/table
  - name: mkfs
    files: https://acct.blob.core.windows.net/hooks/job.sh
    run: mark; touch made
    check: test -e made -a -e job.sh
    revision: r1
    rerunAfter: database
  - {name: found, run: mark, check: "true", rerunAfter: mkfs}
  - {name: once, run: mark, when: once}
  - {name: pipeline, run: mark; false | true}
  - {name: heredoc, run: "\n#!/bin/sh\nmark"}
  - {name: unlisted, run: 'mark; echo "$TOKEN"'}
