"""The `[accounting]` section."""

from typing import Annotated

from exporter.core.config.keys import BadKey, Key, Polled, Seconds
from exporter.core.times import parse_time


class AccountingSettings(Polled, kw_only=True, frozen=True):
    interval: Annotated[Seconds, Key("Time between this section's rounds.", least=1)] = 300
    timeout: Annotated[Seconds, Key("The longest that a round may take. It may exceed the interval.", least=0.1)] = 120
    since: Annotated[
        str, Key("Where the very first round begins: a date, or a duration ago. `import` loads long periods faster.")
    ] = "1d"
    delay: Annotated[
        Seconds,
        Key(
            "How long after its end a job is read. Its usage arrives last, so keep this above the sum of Slurm's "
            "KillWait, UnkillableStepTimeout and CommitDelay."
        ),
    ] = 120
    fair_share: Annotated[bool, Key("Write the shares and limits of accounts, users and QOS.")] = True
    currency: Annotated[str | None, Key("For `report`: the unit of the prices.", '"EUR"')] = None
    price_per_kwh: Annotated[float | None, Key("For `report`: the price of energy.", "0.25", least=0)] = None
    price_per_cpu_hour: Annotated[float | None, Key("For `report`: the price of a CPU-hour.", "0.01", least=0)] = None
    price_per_gpu_hour: Annotated[float | None, Key("For `report`: the price of a GPU-hour.", "0.8", least=0)] = None
    co2_grams_per_kwh: Annotated[
        float | None, Key("For `report`: the carbon factor of your electricity.", "350", least=0)
    ] = None

    def __post_init__(self) -> None:
        try:
            parse_time(self.since, 0)
        except ValueError as error:
            raise BadKey("since", str(error)) from None
