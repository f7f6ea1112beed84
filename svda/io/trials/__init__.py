"""Trial lists and score files, as Kaldi, NIST and spreadsheets write them."""
