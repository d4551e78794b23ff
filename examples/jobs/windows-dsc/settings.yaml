# A new Windows node is brought to the state that a DSC configuration describes, through as many reboots as
# that takes. No pod lands until DSC finds nothing left to change. README.md says what has not been run.
#
# Put the compiled configuration into blobs/ as localhost.mof, and upload that folder to the container "dsc". Then:
#
#   afterboot render settings.yaml --os windows --blobs blobs --out settings.json
#
# The pool's identity needs Storage Blob Data Reader.

trustedSources: https://contoso.blob.core.windows.net/dsc/

# On an autoscaled pool, use a taint as ../gpu-driver does.
kubernetes:
  hold: cordon

# A configuration that still asks for a reboot after these is in a loop.
maxReboots: 5

steps:
  - name: dsc
    files: https://contoso.blob.core.windows.net/dsc/localhost.mof
    run: {file: scripts/converge.ps1}
    verify: if (-not (Test-DscConfiguration -Detailed).InDesiredState) { throw 'The node is not in the desired state.' }
    timeout: 1h
