"""Tables as annotation tools, detectors and data sets write them."""

import pytest

from ssed.data.corpus import LabelOptions, load_corpus
from ssed.errors import InputError
from ssed.labels import NotLabelsError
from ssed.structures.events import Event
from tests.data.factories import write_recording

AUDITION = "Name\tStart\tDuration\tTime Format\tType\tDescription\n"
APLOSE = "filename,annotation_id,is_update_of_id,start_time,end_time,annotation,annotator,is_box,type"
CHIRPITY = "File,Detection start,Detection end,Common name,Latin name,Confidence,Label,File offset"


def list_events(entries):
    return [entry.event[:3] for entry in entries if entry.event and not entry.is_rejected]


@pytest.mark.parametrize(
    "content",
    [
        f"{AUDITION}owl\t0:01.000\t0:01.500\tdecimal\tCue\t\nfox\t1:02.000\t0:01.000\tdecimal\tSubclip\tfaint\n",
        f"{AUDITION}owl\t44100\t66150\t44100 Hz\tCue\t\nfox\t2734200\t44100\t44100 Hz\tCue\t\n",
        f"{AUDITION}owl\t00:00:01:00\t00:00:01:15\t30 fps\tCue\nfox\t00:01:02:00\t00:00:01:00\t30 fps\tCue\n",
        "Name,Start,Duration,Type\nowl,1,1.5,Cue\nfox,62,1,Cue\n",
        "name,start_seconds,stop_seconds,channel\nbat,NaN,NaN,-1\nowl,1,2.5,-1\nfox,62,63,-1\nrat,,0.0,-1\n",
        f"{CHIRPITY},Start (s)\na.wav,2024-10-02 23:59:59.000,2024-10-03 00:00:00.500,owl,Strix,confirmed,N,0:01,1\n"
        "a.wav,2024-10-03 00:01:00.000,2024-10-03 00:01:01.000,fox,Vulpes,0.8,,0:01:01,62\n",
        f"{CHIRPITY}\na.wav,2024-10-02 23:00:01,2024-10-02 23:00:02.5,owl,Strix,1,Nocmig,00:00:01\n"
        "a.wav,2024-10-02 23:01:02,2024-10-02 23:01:03,fox,Vulpes,0.8,Nocmig,00:01:02\n",
        f"{APLOSE}\na.wav,1,,0,99,owl,jo,0,WEAK\na.wav,2,,1,2.5,owl,jo,1,BOX\na.wav,3,,60,61,owl,jo,1,BOX\n"
        "a.wav,4,3.0,61,63,owl,al,1,BOX\na.wav,5,4.0,62,63,fox,al,1,BOX\na.wav,,,,,,jo,,\n",
        "filename,start_time,end_time,annotation,is_box\na.wav,0,99,owl,0\na.wav,1,2.5,owl,1\na.wav,62,63,fox,1\n",
        "filename,start_time,end_time,label,type\na.wav,0,99,owl,WEAK\na.wav,1,2.5,owl,BOX\na.wav,62,63,fox,BOX\n",
        "start,end,owl,fox,fold\n0,1,0,0,1\n1,2.5,1,0,0\n62,63,0,1,1\n",
        ",start,end,owl,fox\n0,1,2.5,True,False\n1,62,63,False,True\n",
        "start;end;owl;fox\n1;2,5;1,0;0,0\n3;4;0,0;0,0\n62;63;0,0;1,0\n",
        "start,end,owl,fox,notes\n1,2.5,x,,faint\n3,4,,,\n62,63,,X,\n",
        "class_id,start,end,bird\n0,1,2.5,owl\n1,62,63,fox\n",
        "IN FILE,OFFSET,DURATION,common_name,MANUAL ID\na.wav,1,1.5,Tawny Owl,owl\na.wav,62,1,Dog,fox\n",
        "uid,start,end,bird\n9f31c07e,1,2.5,owl\n77ab1290,62,63,fox\n",
        "name,start,end,bird\na.wav,1,2.5,owl\nb.wav,62,63,fox\n",
        "Hide 2,,,,,\n1,2.5,512.5,1210,owl,\n62,63,0,800,fox,\n",
        f"{APLOSE}\na.wav,1,,1,2.5,owl,jo,1,BOX\na.wav,2,,1.1,2.6,owl,al,1,BOX\na.wav,3,,62,63,fox,al,1,BOX\n",
        "1,2.5,512.5,1210,owl\n62,63,0,800,fox\n",
        "a.wav\t1\t2.5\t500\t1200\towl\nb.wav\t62\t63\t0\t800\tfox\n",
    ],
)
def test_tool_tables_give_the_same_events(read_content, content):
    assert list_events(read_content(content)) == [(1, 2.5, "owl"), (62, 63, "fox")]


@pytest.mark.parametrize(
    ("content", "expected_file", "expected_path", "expected_class"),
    [
        ("recording_id,species_id,songtype_id,t_min,t_max\nc0ffee123,14.0,1,1,2\n", "c0ffee123", "", "14"),
        ("label,onset_s,offset_s,notated_path,annot_path,annotation\na,1,2,b.wav,c.xml,0\n", "b.wav", "b.wav", "a"),
        ("source,start,end,class\nb.FLAC,1,2,a\n", "b.FLAC", "", "a"),
        (
            "INDIR,FOLDER,IN FILE,OFFSET,DURATION,TOP1MATCH\nD:\\s,n\\1,b.wav,1,1,a\n",
            "n/1/b.wav",
            "D:/s/n/1/b.wav",
            "a",
        ),
        ("INDIR,FOLDER,IN FILE,OFFSET,DURATION,MANUAL ID\n/s,.,b.wav,1,1,a\n", "b.wav", "/s/b.wav", "a"),
        ("folder,file,start,end,class\nnorth,b.wav,1,2,a\n", "north/b.wav", "", "a"),
        ("folder,file,start,end,class\nnorth,north/b.wav,1,2,a\n", "north/b.wav", "", "a"),
    ],
)
def test_recording_columns(read_content, content, expected_file, expected_path, expected_class):
    (entry,) = read_content(content)
    assert (entry.file, entry.path, entry.event) == (expected_file, expected_path, Event(1, 2, expected_class))


def test_kaleidoscope_channels_count_from_zero(read_content):
    (entry,) = read_content("IN FILE,CHANNEL,OFFSET,DURATION,Fmin,Fmax,MANUAL ID\na.wav,1,1,1,41.2,60.5,PIPPIP\n")
    assert entry.event == Event(1, 2, "PIPPIP", channel=2)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a;b", "a; c;"], ["a", "b", "a", "c"]),
        (["a|b", "a,c"], ["a", "b", "a", "c"]),
        (["['a', 'b, c']", "[]", "nocall", "['d' 'e']"], ["a", "b, c", "d", "e"]),
        (["a, b", "a", "b", "a + b"], ["a", "b", "a", "b", "a", "b"]),
        (["rubwre1 obnthr1"], ["rubwre1", "obnthr1"]),
        (["Owl, Barn", "Owl, Tawny", "great tit", "Myotis/Plecotus", "a+b", "a"], None),
        (["Marker 01"], [""]),
    ],
)
def test_class_lists_are_split(read_content, cells, expected):
    content = "start,end,species\n" + "".join(f'1,2,"{cell}"\n' for cell in cells)
    assert [label for *_, label in list_events(read_content(content))] == (expected or cells)


@pytest.mark.parametrize(
    ("column", "accepted", "rejected"),
    [
        ("validation", "1", "0"),
        ("Verified", "TRUE", "FALSE"),
        ("is_correct", "1.0", "0.0"),
        ("Valid (Y/N)", "y", "n"),
        ("manual_validation", "TP", "FP"),
        ("status", "Accepted", "Rejected"),
        ("outcome", "correct", "false positive"),
        ("false_positive", "", "x"),
        ("rejected", "no", "yes"),
    ],
)
def test_rejected_rows_are_marked(read_content, column, accepted, rejected):
    entries = read_content(f"start,end,species,{column}\n1,2,owl,{accepted}\n3,4,fox,{rejected}\n")
    assert [(entry.event.label, entry.is_rejected) for entry in entries] == [("owl", False), ("fox", True)]


@pytest.mark.parametrize(("column", "value"), [("validation", ""), ("status", "adult"), ("checked", "yes")])
def test_a_column_without_reviews_changes_nothing(read_content, column, value):
    assert list_events(read_content(f"start,end,species,{column}\n1,2,owl,{value}\n")) == [(1, 2, "owl")]


def test_a_review_after_the_sampled_rows_is_read(read_content):
    assert read_content("start,end,species,valid\n" + "1,2,owl,\n" * 2500 + "3,4,owl,0\n")[-1].is_rejected


@pytest.mark.parametrize(
    "content",
    [
        "start,end,species,valid\n1,2,owl,1\n3,4,owl,\n",
        "start,end,species,valid\n1,2,owl,1\n3,4,owl,unsure\n",
        "start,end,species,valid 1,valid 2\n1,2,owl,1,\n3,4,owl,1,0\n",
        "start,end,owl\n1,2,1\n3,4,NA\n",
        f"{APLOSE}\na.wav,1,,1,2,owl,jo,1,BOX\na.wav,2,,3,4,fox,jo,0,WEAK\n",
    ],
)
def test_uncertain_rows_have_no_class(read_content, content):
    entries = read_content(content)
    assert list_events(entries) == [(1, 2, "owl"), (3, 4, "")]
    assert [entry.is_uncertain for entry in entries] == [False, True]


def test_aplose_reviewers_points_and_weak_only_tables(read_content):
    entries = read_content(f"{APLOSE},al\na.wav,1,,1,,owl,jo,1,POINT,True\na.wav,2,,3,4,owl,jo,1,BOX,False\n")
    assert [(*entry.event[:2], entry.is_rejected) for entry in entries] == [(1, 1, False), (3, 4, True)]
    assert list_events(read_content(f"{APLOSE}\na.wav,1,,0,10,owl,jo,0,WEAK\n")) == [(0, 10, "owl")]


@pytest.mark.parametrize("options", [{}, {"default_class": "frog"}, {"column": "frog"}])
def test_one_hot_rows_of_zero_are_background(tmp_path, options):
    write_recording(tmp_path / "pond.wav")
    (tmp_path / "clips.csv").write_text("file,start,end,frog\npond.wav,0,1,0\npond.wav,1,2,1\npond.wav,2,3,0\n")
    (recording,) = load_corpus(tmp_path, LabelOptions(**options)).recordings
    assert recording.events == (Event(1, 2, "frog"),)


def test_indicator_columns_are_distinguished_from_metadata(read_content):
    content = "start,end,click_train,鯨,train,site_id,background\n1,2,1,1,1,1,0\n3,4,0,0,1,0,1\n"
    assert list_events(read_content(content)) == [(1, 2, "click_train"), (1, 2, "鯨")]


@pytest.mark.parametrize(("name", "column"), [("class", None), ("label", "label"), ("cluster", "cluster")])
def test_class_ids_of_zero_and_one_are_not_indicators(read_content, name, column):
    assert list_events(read_content(f"start,end,{name}\n1,2,0\n3,4,1\n", column)) == [(1, 2, "0"), (3, 4, "1")]


@pytest.mark.parametrize(
    "content",
    [
        "id,en,cnt,type,file-name,length,time,date\n1,robin,Norway,song,a.wav,0:02,06:30,2021-05-01\n",
        "species,filename,duration,time,recordist\nrobin,a.mp3,25,?,Jo\nwren,b.mp3,9,morning,Al\n",
        "Recording_ID,English_name,Recordist,Country,License,Time,Length\n1,Robin,Jo,Norway,CC,06:30,0:02\n",
        "file,date,time,duration\na.wav,2021-05-01,06:30,60\nb.wav,2021-05-01,07:30,60\n",
    ],
)
def test_recording_metadata_is_not_labels(read_content, content):
    with pytest.raises(NotLabelsError, match="lists recordings"):
        read_content(content)


@pytest.mark.parametrize(
    "content",
    [
        "file,time,duration,species,country\na.wav,1,2,owl,Norway\n",
        "file,date,time,duration,species\na.wav,2021-05-01,06:30:00,2,owl\n",
    ],
)
def test_events_with_a_time_and_a_duration_are_labels(read_content, content):
    assert read_content(content)[0].event.label == "owl"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("start,end,class,checked\n1,2,owl,yes\n3,4,owl,no\n", "line 3: 'no' in column 'checked' may or may not"),
        ("start,end,class,validation\n1,2,owl,Barn Owl\n", "line 2: 'Barn Owl' in column 'validation'"),
        ('start,end,class\n1,2,owl\n3,4,"owl, faint"\n', "line 3: .* one class or several"),
        ("start,end,owl,fox\n1,2,1,0\n3,4,0,3\n", "'fox' may hold counts"),
        ("start,end,owl\n1,2,0.93\n", "'owl' may hold counts, scores"),
        ("start,end,habitat,owl\n1,2,wood,1\n", "'habitat' or 'owl'"),
        ("start,end,species_id,mood\n1,2,7,calm\n3,4,8,calm\n", "'species_id' or 'mood'"),
        ("start,end,type,name\n1,2,song,owl\n", "'type' or 'name'"),
        (f"{AUDITION}owl\t00;00;01;00\t00;00;01;15\t29.97 fps drop\tCue\n", "export the markers as decimal"),
        (f"{CHIRPITY}\na.wav,2024-10-02 23:00,2024-10-02 23:00,owl,Strix,1,,0:00:12\n", "has no seconds"),
        ("1,25,2,75,owl\n", "the class may be"),
        ("1.5,2.5,512,1210\n", "the class may be"),
        ("name,start_seconds,stop_seconds\nowl,,2.5\n", "line 2: a number is missing"),
    ],
)
def test_ambiguous_tables_are_rejected(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


def test_only_detections_are_in_real_time(read_content):
    assert read_content("file,channel,onset,offset,class,confidence,clock_time\na.wav,,1,2,owl,0.9,\n")[0].is_real_time
    assert read_content("class;file;onset;offset;clock_time\nowl;a.wav;1;2;\n")[0].is_real_time
    assert not read_content("file,onset,offset,class,confidence\na.wav,1,2,owl,0.9\n")[0].is_real_time


def test_uncertain_rows_are_masked_and_get_no_default_class(tmp_path):
    write_recording(tmp_path / "a.wav")
    (tmp_path / "a.csv").write_text("start,end,valid\n1,2,1\n3,4,\n")
    (recording,) = load_corpus(tmp_path, LabelOptions(default_class="owl")).recordings
    assert recording.events == (Event(1, 2, "owl"),)
    assert [section[:2] for section in recording.annotated_intervals] == [(0, 3), (4, 5)]
