apiVersion: v2
name: afterboot
description: Runs a list of steps on every Linux node, across reboots, and again only where they changed
# `make package` sets these two.
version: 0.0.0
appVersion: unreleased
