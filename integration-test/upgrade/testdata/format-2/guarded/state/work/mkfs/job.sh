#!/bin/sh
mark
