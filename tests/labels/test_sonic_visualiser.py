import pytest

from ssed.errors import InputError
from ssed.structures.events import Event


def format_svl(points, model='type="sparse" sampleRate="8000"'):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE sonic-visualiser>\n'
        f'<sv><data><model id="7" {model} dataset="6"/><dataset id="6">{points}</dataset></data><display/></sv>'
    )


@pytest.mark.parametrize(
    ("attributes", "rows", "expected"),
    [
        ('label="owl"', ["1.000000000,owl", "TIME,LABEL\n1.0,owl"], Event(1, 1, "owl")),
        ('label="New Point"', ["1.000000000,New Point", "1.000000000,"], Event(1, 1, "")),
        ('value="0.5" label="owl"', ["1.000000000,0.5,owl", "TIME,VALUE,LABEL\n1,440,owl"], Event(1, 1, "owl")),
        (
            'value="3" duration="4000" label="rød"',
            ["1.000000000,3,0.500000000,rød", "TIME,VALUE,DURATION,LABEL\n1.0,3,0.5,rød"],
            Event(1, 1.5, "rød"),
        ),
        ('value="3" duration="4000" label=""', ["1.000000000,3,0.500000000,"], Event(1, 1.5, "")),
        (
            'value="440" duration="4000" level="0.8" label="7"',
            ["1.000000000,440,0.500000000,0.8,7", "TIME,VALUE,DURATION,LEVEL,LABEL\n1,440,0.5,0.8,7"],
            Event(1, 1.5, "7"),
        ),
        (
            'frequency="500" duration="8000" extent="700.5" label="7"',
            ["1.000000000,2.000000000,500,1200.5,7"],
            Event(1, 2, "7", low_hz=500, high_hz=1200.5),
        ),
    ],
)
def test_all_exports_of_a_layer_give_the_same_event(read_content, attributes, rows, expected):
    assert read_content(format_svl(f'<point frame="8000" {attributes}/>'), name="a.svl")[0].event == expected
    for content in *rows, *(row.replace(",", "\t") for row in rows):
        assert [entry.event for entry in read_content(content)] == [expected], content


def test_nine_decimals_from_another_tool_are_a_start_and_an_end(read_content):
    assert read_content("0.459636349\t2.29818175\towl\n")[0].event == Event(0.459636349, 2.29818175, "owl")
    assert read_content("0.459636349\t2.298181750\t14\t0.9\n")[0].event == Event(0.459636349, 2.29818175, "14", 0.9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_svl('<point frame="1"/>')[:-9], "not valid XML"),
        (format_svl('<point label="owl"/>'), "frame=''"),
        (format_svl("", 'type="sparse" sampleRate="0"'), "sampleRate=0"),
        (format_svl("", 'type="dense" sampleRate="8000"'), "no Sonic Visualiser layer"),
        ("1.000000000,440,owl\n", "may be an end, a value or a class"),
    ],
)
def test_damaged_or_ambiguous_layers_are_rejected(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)
