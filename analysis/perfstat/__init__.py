"""Reading what `perf stat` prints."""

from auditlens.analysis.perfstat.totals import EVENTS, PerfStat, parse_perf_stat

__all__ = ["EVENTS", "PerfStat", "parse_perf_stat"]
