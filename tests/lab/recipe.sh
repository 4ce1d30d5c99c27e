# shellcheck shell=bash
# recipe PAGE HEADING: prints the commands of that section of the manual, and fails if it has none.
recipe() {
	awk -v heading="$2" '
		/^#/ { here = $0 ~ "^#+ " heading "$" }
		here && /^    +[a-z]/ { print; found = 1 }
		END { exit !found }' "$1"
}
