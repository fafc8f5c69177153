"""Queue batch jobs that go on across time limits: to train and then test, or to track videos.

mmvis train --help describes the work directory and sweeps. Each run of a sweep gets jobs of its
own.
"""

from argparse import REMAINDER, ArgumentParser, Namespace

from mmvis.base.errors import MmvisError
from mmvis.cli import track
from mmvis.cli.argument_checks import require_kinds
from mmvis.cli.options import add_flag, add_run, count, is_sweep, read_run
from mmvis.cluster.sites import Request, load_site, make_request
from mmvis.distributed.deadline import parse_duration

_JOB_FLAGS = {"site", "group", "resource", "nodes", "time", "jobs", "dry_run", "track"}


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis submit`."""
    add_run(parser, needs_config=False)
    add_flag(
        parser,
        "site",
        required=True,
        help="the cluster: abci3, abci-v100, reedbush, slurm, or a site file of your own",
    )
    add_flag(parser, "group", help="the group or account to charge")
    add_flag(
        parser,
        "resource",
        help="a resource type of the site (default: its first, which is a whole node)",
    )
    add_flag(
        parser, "nodes", type=int, default=1, help="the number of nodes of each job (default: 1)"
    )
    add_flag(
        parser,
        "time",
        default="4:00:00",
        metavar="H:MM:SS",
        help="the wall time of each job (default: %(default)s)",
    )
    add_flag(
        parser,
        "jobs",
        type=count,
        help="queue N jobs at once, for sites where a job cannot queue the next",
    )
    add_flag(parser, "stage", action="store_true", help="copy the frames to each node's disk")
    add_flag(
        parser,
        "dry_run",
        action="store_true",
        help="check the run and print its job script, but queue nothing",
    )
    add_flag(
        parser,
        "track",
        nargs=REMAINDER,
        help="track videos instead of training. All that follows this flag is read as by mmvis "
        "track",
    )


def run(args: Namespace) -> None:
    """Queues the jobs and prints the scheduler's answer or, for a dry run, the script."""
    if (args.config is None) == (args.track is None):
        args.parser.error("give either a config, or --track with the arguments of mmvis track")
    if ":" not in args.time:
        raise MmvisError(f"--time {args.time} has no unit. Write H:MM:SS, as in 12:00:00.")
    site, seconds = load_site(args.site), parse_duration(args.time)
    request = make_request(site, args.group, args.resource, args.nodes, seconds)
    if args.config:
        _submit_training(args, request)
    else:
        print(_submit_tracking(args, request))


def _submit_training(args: Namespace, request: Request) -> None:
    from mmvis.cli.sweep import plan_sweep

    if is_sweep(args):
        configs = [run.config for run in plan_sweep(args, read_run, "data.val.")]
    else:
        configs = [read_run(args)]
    from mmvis.cluster.submit import submit

    flags = {name: getattr(args, name) for name in ("validate", "stage", "restart", "dry_run")}
    for answer in submit(configs, request, jobs=args.jobs, **flags):
        print(answer, flush=True)


def _submit_tracking(args: Namespace, request: Request) -> str:
    plain = vars(args.parser.parse_args(["--site", "any"]))
    if any(getattr(args, name) != plain[name] for name in plain.keys() - _JOB_FLAGS):
        args.parser.error("flags for training do not apply to --track, and its own come after it")
    parser = ArgumentParser(prog="mmvis submit --site S --track", allow_abbrev=False)
    track.configure(parser)
    tracking = parser.parse_args(args.track)
    tracking.arrange(tracking)
    require_kinds(parser, tracking)
    if tracking.time_limit or tracking.gpus != 1:
        parser.error("--time and --resource, before --track, set the time limit and the GPUs")
    if tracking.learn:
        parser.error("--learn is not for jobs. Make the model with mmvis finetune VIDEO --count N")
    job = track.read_job(tracking)
    from mmvis.cluster.submit_tracking import submit_tracking

    # The restart is done now, and once. A flag stays in its place, since it may end a list.
    words = [f"--out={job.out}" if word == "--restart" else word for word in args.track]
    return submit_tracking(job, words, request, dry_run=args.dry_run, jobs=args.jobs)
