from exporter.sources.slurm.accounting.shares import parse_shares

SSHARE = b"""\
root||||0.000000|900||1.000000||
 science|||80|0.800000|900|1.000000|1.000000||0.800000
  physics|||60|0.600000|300|0.333333|0.333334||1.800000
   physics|daemon|gpu|parent|0.500000|100|0.111111|0.333335|0.750000|inf
 teaching|||20|0.200000|0|0.000000|0.000000||inf
"""


def test_the_indent_gives_the_parent():
    accounts = {share.account: share.parent for share in parse_shares(SSHARE) if not share.user}
    assert accounts == {"root": None, "science": "root", "physics": "science", "teaching": "root"}


def test_each_column_and_those_that_are_no_number():
    _, _, physics, user, _ = parse_shares(SSHARE)
    assert physics == ("physics", "science", None, None, 60, 0.6, 300, 0.333333, 0.333334, None, 1.8)
    assert user == ("physics", None, "daemon", "gpu", None, 0.5, 100, 0.111111, 0.333335, 0.75, None)
