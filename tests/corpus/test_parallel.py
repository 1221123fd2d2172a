import gzip
import json

import pytest
from support import write_parallel

from tokenloom import InputError
from tokenloom.corpus.languages import groups_of
from tokenloom.corpus.parallel import read_parallel

EN, HI = ["One.", 'Two "2".', "Three."], ["एक।", "दो।", "तीन।"]


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["en.txt", "hi.txt"], ["en", "hi"]),
        (["eng_Latn.devtest", "hin_Deva.devtest"], ["eng_Latn", "hin_Deva"]),
        (["dev.eng_Latn", "dev.hin_Deva"], ["eng_Latn", "hin_Deva"]),
        (["newstest2019-src.eng.txt", "newstest2019-ref.hin.txt"], ["eng", "hin"]),
        (["English.TXT", "Hindi.TXT"], ["English", "Hindi"]),
    ],
)
def test_a_files_name_is_its_language(tmp_path, files, names):
    write_parallel(tmp_path, {files[0]: [*EN, "", ""], files[1]: [f"{line}\r" for line in HI], "README.md": ["About"]})
    assert read_parallel(str(tmp_path)).sentences == dict(zip(names, [EN, HI], strict=True))


def test_records_are_matched_by_id_and_what_a_language_lacks_is_counted(tmp_path):
    records = [{"id": at, "lang": "en", "text": text} for at, text in enumerate([*EN, "Four."])]
    records += [{"id": at, "lang": "hi", "text": HI[at]} for at in (2, 0, 1)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    found = read_parallel(str(tmp_path / "a.jsonl"))
    assert (found.sentences, found.left_out) == ({"en": EN, "hi": HI}, 1)
    assert "1 of the 4" in found.warnings[0].text


def test_tico_19s_own_tables(tmp_path):
    rows = [f"en\thi\t{en}\t{hi}\tCMU_1:{at}\thttp://a\tCC" for at, (en, hi) in enumerate(zip(EN, HI, strict=True))]
    header = "sourceLang\ttargetLang\tsourceString\ttargetString\tstringID\turl\tlicense"
    assert read_parallel(write_parallel(tmp_path, {"dev.en-hi.tsv": [header, *rows]})).sentences == {"en": EN, "hi": HI}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"en": EN, "hi": HI[:2], "fi": EN}, "2 in hi; 3 in en, fi"),
        ({"en": EN}, "two languages or more"),
        ({"en.dev": EN, "en.devtest": EN, "hi.dev": HI}, "two files for en"),
        ({"en": ["a", ""], "hi": ["", "b"]}, "No sentence"),
        ({"a.csv": ["key,words", "1,a b"]}, "need the fields id, lang and text"),
        ({"a.csv": ["id,lang,text", "1,en,a", "1,en,b"]}, "two sentences with the id '1'"),
    ],
)
def test_what_is_not_parallel_is_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_parallel(write_parallel(tmp_path, files))


def test_the_reference_is_english_or_must_be_named(tmp_path):
    assert (
        read_parallel(write_parallel(tmp_path / "a", {"eng-GB": EN, "eng": EN})).measured_against(None).reference
        == "eng"
    )
    found = read_parallel(write_parallel(tmp_path / "b", {"fin_Latn": EN, "hin_Deva": HI}))
    assert found.measured_against("hi").reference == "hin_Deva"
    with pytest.raises(InputError, match=r"no English.*--reference.*fin_Latn, hin_Deva"):
        found.measured_against(None)


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("hin_Deva", ["hi", "HIN"]),
        ("zho_Hans", ["zh", "cmn"]),
        ("zho_Hant", ["zh-TW"]),
        ("arb_Arab", ["ar"]),
        ("Code", ["code"]),
        ("en", []),
    ],
)
def test_codes_of_one_language_match(name, groups):
    assert groups_of(name, ["hi", "HIN", "hin_Latn", "zh", "cmn", "zh-TW", "ar", "code", "und", ""]) == groups


def test_ntrex_and_tico_19(corpora):
    news = read_parallel(str(corpora / "multilingual/ntrex"))
    assert (
        news.sentences["km"][-1]
        == gzip.decompress((corpora / "multilingual/ntrex/km.txt.gz").read_bytes()).decode().split("\r\n")[-2].strip()
    )
    tico = read_parallel(str(corpora / "multilingual/tico19_parallel.jsonl.gz"))
    assert [(len(parallel.sentences), len(parallel), parallel.left_out) for parallel in (news, tico)] == [
        (13, 1997, 0),
        (13, 1080, 0),
    ]
