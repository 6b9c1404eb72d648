from masking.technique import ColumnKind, Residue, Technique

KEEP = Technique(
    name="keep",
    summary="Copies the value as it is.",
    reveals="Everything.",
    example="",
    residue=Residue.ALL,
    accepts=frozenset(ColumnKind),
    one_to_one=True,
    mask=lambda values, options, context: values,
)
