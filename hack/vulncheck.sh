#!/bin/sh
# Usage: hack/vulncheck.sh DATABASE PROGRAM...
# Prints the advisories that affect each program, and fails if one of them has a fix.
set -eu
database=$1
shift
govulncheck() { go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 -db "$database" -mode=binary "$@"; }

status=0
for program; do
	echo "== $program"
	# A finding is a failure to govulncheck, so its last words tell a finished scan from a broken one.
	report=$(govulncheck "$program" 2>&1) || true
	echo "$report"
	echo "$report" | grep -qE '^(Your code is affected by|No vulnerabilities found)' || status=1
	if echo "$report" | grep 'Fixed in:' | grep -qv 'N/A'; then
		echo "$program has a vulnerability with a fix: update the module, or RELEASE_GO."
		status=1
	fi
done
exit $status
