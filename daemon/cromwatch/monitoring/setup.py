"""What to add to Cromwell so that tasks are monitored."""

from importlib.resources import files
from textwrap import indent

from cromwatch.model import Platform

_SCRIPT = "/opt/cromwatch/monitor.sh"
_WRAPPED = f"${{job_shell}} {_SCRIPT} --wrap ${{cwd}} ${{job_shell}} ${{script}}"

LOCAL_SUBMIT = f'submit = "{_WRAPPED}"'

RUNTIME_ATTRIBUTES = '''runtime-attributes = """
  Int cpu = 1
  Float memory_gb = 2.0
  String? disks
  String? docker
  String? docker_user
"""'''

SCHEDULER_SUBMIT = f'''submit = """
  sbatch -J ${{job_name}} -D ${{cwd}} -o ${{out}} -e ${{err}} \\
    --wrap "{_WRAPPED}"
"""'''

DOCKER_SUBMIT = f'''submit-docker = """
  rm -f ${{docker_cid}}
  docker run --cidfile ${{docker_cid}} -i ${{"--user " + docker_user}} \\
    -v ${{cwd}}:${{docker_cwd}} -v {_SCRIPT}:/monitor.sh:ro \\
    --entrypoint ${{job_shell}} ${{docker}} \\
    /monitor.sh --wrap ${{docker_cwd}} ${{job_shell}} ${{docker_script}}
  rc=$?
  docker rm $(cat ${{docker_cid}})
  exit $rc
"""'''

GOOGLE_OPTIONS = '{"monitoring_script": "gs://YOUR-BUCKET/monitor.sh"}'

IN_COMMAND = """command <<<
  sh /path/in/the/image/monitor.sh > monitoring.log &
  ...
>>>
output { File monitoring_log = "monitoring.log" }"""


def monitor_script() -> str:
    return files(__package__).joinpath("monitor.sh").read_text()


def how_to_monitor(platform: Platform) -> str:
    google = _steps(
        "On Google, copy the output of `cromwatch monitor-script` to a bucket, and add this workflow option:",
        GOOGLE_OPTIONS,
    )
    cluster = _steps(
        f"Save the output of `cromwatch monitor-script` as {_SCRIPT}, where every node can read it.\n"
        "In Cromwell's configuration of a Local backend, set:",
        LOCAL_SUBMIT,
        "On a scheduler, wrap the submitted command in the same way, keeping your own options:",
        SCHEDULER_SUBMIT,
        "Tasks with a `docker` attribute need the wrapper inside the container:",
        DOCKER_SUBMIT,
    )
    no_hook = _steps(
        "This backend has no monitoring option. Put the output of `cromwatch monitor-script` in the task's\n"
        "image, start it in the command and declare its log as an output:",
        IN_COMMAND,
    )
    return {
        Platform.GOOGLE: google,
        Platform.CLUSTER: cluster,
        Platform.AWS: no_hook,
        Platform.TES: no_hook,
        Platform.UNKNOWN: f"{cluster}\n{google}",
    }[platform]


def how_to_record_requests() -> str:
    return _steps(
        "Cromwell records only the attributes that a backend declares. For a Local backend, set:",
        RUNTIME_ATTRIBUTES,
    )


def _steps(*texts: str) -> str:
    """Sentences and snippets, in turn."""
    return "\n".join(indent(text, "    " * (position % 2)) for position, text in enumerate(texts))
