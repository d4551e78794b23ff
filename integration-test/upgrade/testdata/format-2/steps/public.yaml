timestamp: 7
steps:
  - {name: script, run: mark, env: {B: "2", A: "1"}, revision: r1, user: root}
  - {name: secret, run: mark, secrets: TOKEN}
  - {name: file, run: ./job.sh, files: "https://acct.blob.core.windows.net/hooks/job.sh"}
  - {name: follows, run: mark, rerunAfter: [script, file]}
  - {name: once, run: mark, when: once}
  - {name: in-place, run: mark, check: "true"}
  - {name: image, pull: {image: "afterboottest.azurecr.io/fixture:1", extract: {/tool: /opt/tool}}}
  - {name: after-image, run: mark, rerunAfter: image}
  - {name: tolerated, run: mark; exit 1, continueOnError: true}
  - {name: gate, wait: {}}
  - {name: last, run: mark, rerunAfter: gate}
