from masking.technique import ColumnKind, Residue, Technique

NULLIFY = Technique(
    name="nullify",
    summary="Leaves the column without values.",
    reveals="Nothing.",
    example="Ida Quill",
    residue=Residue.NOTHING,
    accepts=frozenset(ColumnKind),
    gives_null=True,
    mask=lambda values, options, context: values.clear(len(values)),
)
