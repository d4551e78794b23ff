kubernetes: {hold: cordon}
steps: [{name: first, run: mark}]
