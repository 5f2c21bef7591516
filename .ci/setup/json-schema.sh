# The JSON Schema Test Suite is not part of the project. Use a copy that lies beside the checkout.
for cases in ../*/cases/json-schema; do
  if [ -d "$cases" ]; then export JSON_SCHEMA_CASES="${JSON_SCHEMA_CASES:-$(cd "$cases" && pwd)}"; fi
done
