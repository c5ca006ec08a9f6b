from hushrec.cli.output import print_table


def test_a_score_that_rounds_to_zero_has_no_sign(capsys):
    print_table([("a", -1e-7), ("b", -0.5)])
    assert capsys.readouterr().out.split() == ["a", "0.0000", "b", "-0.5000"]
