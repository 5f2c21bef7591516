# Installs Debian's PostgreSQL and starts a throwaway server, on a Unix socket only, for this run.
if ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq postgresql >/dev/null
fi
postgres_bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)

as_postgres() {  # the server refuses to run as root
  if [ "$(id -u)" = 0 ]; then (cd / && runuser -u postgres -- "$@"); else "$@"; fi
}

postgres_data=$(as_postgres env -u TMPDIR mktemp -d)
as_postgres "$postgres_bin/initdb" -D "$postgres_data" -U postgres -A trust --no-sync >/dev/null
as_postgres "$postgres_bin/pg_ctl" start -s -D "$postgres_data" -l "$postgres_data/log" \
  -o "-h '' -k $postgres_data"
trap 'as_postgres "$postgres_bin/pg_ctl" stop -s -m immediate -D "$postgres_data"; rm -r "$postgres_data"' EXIT

export MOLTZAP_TEST_POSTGRES="postgresql:///postgres?host=$postgres_data&user=postgres"
export MOLTZAP_TEST_POSTGRES_BIN="$postgres_bin"  # for the tests that restart a server of their own
