# Installs the frameworks and type checkers that the recipes are tried with, in an environment of
# their own, so that the project's environment shows that the product needs none of them.
frameworks="${XDG_CACHE_HOME:-$HOME/.cache}/moltzap/frameworks"

"${PYTHON:-python3}" -m venv "$frameworks" &&
  "$frameworks/bin/pip" install -q -e '.[trio,model]' -r tests/trials/apps/frameworks.txt || return 1

export MOLTZAP_TEST_FRAMEWORKS="$frameworks"
