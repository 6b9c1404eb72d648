"""Says what an approver must know when a Delphix engine does the masking."""

from governance.errors import listing
from runs.plan import Delphix, Endpoint


def _folder(name: str, connection: Endpoint) -> str:
    return f"the folder {name} of {connection.in_words}" if name else connection.in_words


def engine_terms_of(delphix: Delphix) -> dict[str, str]:
    settings = delphix.settings
    count = len(settings.Joblist)
    jobs = f"{'jobs' if count > 1 else 'job'} {listing(map(str, settings.Joblist), count)}"
    share = _folder(f"{settings.FileShareRootFolder}/Source".lstrip("/"), delphix.share)
    if settings.ExtractData:
        unmasked = f"Extracts rest in {share}, until the run ends."
    else:
        unmasked = f"They are in {share} already, and stay there."
    return {
        "Masked by": f"The Delphix engine at {settings.MaskingEngineIP}, with its {jobs}. maskgov checks the result.",
        "Unmasked files": unmasked,
    }


def engine_safeguards_of(delphix: Delphix) -> dict[str, str]:
    settings = delphix.settings
    safeguards = {
        "Masking key": "None of maskgov's is used.",
        "The engine's log-in": " and ".join(settings.secrets),
        "Time for the engine": f"{settings.timeout_minutes:g} minutes.",
    }
    if delphix.container:
        safeguards["Staged in"] = _folder(settings.ContainerRootFolder, delphix.container)
    if settings.ExtractData and settings.QueryToFetchTables:
        safeguards["Tables are those of"] = settings.QueryToFetchTables
    return safeguards


def engine_risks_of(delphix: Delphix) -> list[str]:
    settings = delphix.settings
    risks = [
        "Unmasked extracts rest on the share for a while. The engine, and whoever can read the share, can read them. "
        + ("They are deleted when the run ends, also if it fails." if settings.ExtractData else "The run leaves them."),
        "maskgov's techniques are not used. It checks that the engine changed each masked column, but not how well: "
        "the engine's algorithms may leave parts of a value, and can be changed there without a new approval.",
    ]
    if settings.MaskingEngineIP.startswith("http:"):
        risks.append("The engine is called over plain HTTP, so its password crosses the network in the clear.")
    return risks
