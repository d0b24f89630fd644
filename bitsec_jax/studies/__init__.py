"""The public calls that simulate many data sets: studies, audits and sample sizes."""
