"""Answer forms: the JSON Schemas that say what an answer must hold, and checking against them.

A schema is first rewritten as its normal form, which is what travels (`schemas`). That is a flat
form whenever one can say the same, because agents of the first release read no other (`flat`,
`flattening`), and otherwise a nested one (`expanding`). The normal form is then built into a tree
of fields (`fields`, `nested`, `building`), which judges answers for a `Form` (`form`).

Every member of an all_gather judges every answer, and they must agree whatever they have installed.
That is why no validation library is used here.
"""
