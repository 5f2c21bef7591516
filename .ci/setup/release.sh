# Builds the release from git history into an environment of its own, outside the checkout.
# The trials in tests/trials/release run it beside today's code.
release_commit=9005021
release="${XDG_CACHE_HOME:-$HOME/.cache}/moltzap/release-$release_commit"

if [ ! -e "$release/built" ]; then
  if ! git cat-file -e "$release_commit^{commit}"; then
    echo "This clone lacks the release, commit $release_commit. Run: git fetch --unshallow" >&2
    return 1
  fi
  rm -rf "$release"
  mkdir -p "$release/source" &&
    git archive "$release_commit" | tar -x -C "$release/source" &&
    "${PYTHON:-python3}" -m venv "$release/venv" &&
    "$release/venv/bin/pip" install -q "$release/source[postgres]" &&
    touch "$release/built" || return 1
fi

export MOLTZAP_TEST_RELEASE="$release"
