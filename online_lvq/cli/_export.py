"""`online-lvq export`."""

from argparse import Namespace

from online_lvq import load
from online_lvq.cli._files import check_outputs
from online_lvq.cli._output import announce_compilation, percent, print_table
from online_lvq.export import to_c
from online_lvq.fleet._store.files import is_database


def export(options: Namespace) -> None:
    """Write a classifier as a C header that goes on learning on a microcontroller."""
    check_outputs(options, output=options.output)
    if is_database(options.file):
        raise ValueError(
            f"{options.file} is a fleet's database; save one machine's model with fleet[key].save(path)"
        )
    announce_compilation()
    model = load(options.file)
    report = to_c(model, options.output, prototypes=options.prototypes)
    print(f"Wrote {options.output}, with {len(report.features)} features and {len(report.labels)} labels.\n")
    tested_on = f"{report.samples} {'made-up' if report.made_up else 'kept'} samples"
    print_table(
        [
            ["Prototypes in the full model", len(model.prototypes)],
            [f"Prototypes in the header, of {options.prototypes} that fit", report.prototypes],
            [f"Agreement with the full model, on {tested_on}", percent(report.agreement, 1)],
            ["RAM on a Cortex-M4, with the stack, at most", f"{report.ram:,} bytes"],
            ["Flash, with the code, at most", f"{report.flash:,} bytes"],
        ]
    )
