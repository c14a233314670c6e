"""What a folder's or a column's name says, in several languages. These supplement structure and pixels."""

import re
import unicodedata
from collections.abc import Callable, Collection

_LABEL = re.compile(
    r"labels?|class(es?)?|classifica\w*|clas(e|ificacion)|klass(e|ifi\w+)|[ck]ategor\w*|target|diagno\w+|dx"
    r"|etiquet\w+|etichetta|etiket\w*|rotulo|sinifi?|tani|teshis|befund|kelas|метка|класс|диагноз"
    r"|\w*(标签|類別|类别|分类|诊断|診斷|診断|ラベル|라벨|진단)\w*"
)
_KIND = re.compile(r"t[iy]p[eo]?|grad[eo]?|grau|who|stage|derece|evre|gr[ou]+pp?[eo]?|\w*[级型]")
_TUMOUR_TYPE = re.compile(
    r"\w{4,}(?<![rt])om[ae]?s?|lipom[ae]?s?|[hl]gg|gbm"
    r"|\w*(cytom|citom|sitom|gliom|mening|menenj|pituit|h[iy]po(f|ph)[iy]s|hipofiz|ipofis|metasta|glioblast"
    r"|глиом|менингиом|гипофиз|аденом|астроцитом|бластом|метастаз|胶质|膠|脑膜|腦膜|髄膜|垂体|垂體|转移)\w*"
)
_HEALTHY = re.compile(
    r"(normal|healthy|gesund|saudave|saludable|saglikli|sehat|zdrow|норма|здоров|正常|健康|정상)\w*|san[oaie]s?"
    r"|saine?s?|control[eilos]*|no|nao|nein|hayir|tidak|non?tumou?r\w*|[无無]\w*瘤"
)
_WITHOUT = re.compile(r"non?|not|without|sin|sem|senza|sans|ohne|keine?|tanpa|без|нет")
_FINDING = re.compile(
    r"\w*(tumou?r|cancer|benign|malign|lesion|normal|healthy|опухол|瘤|腫|正常|良性|恶性|종양)\w*"
    r"|krank|yes|sim|oui|non|ja|evet|jinak|ganas|positi[vf]\w*|negati[vf]\w*"
)
_ALTERED = re.compile(
    r"augs?|augment\w*|aument\w+|artiril\w+|cogaltil\w+|erweitert\w*|аугмент\w*|\w*(增强|增強|扩增|扩充)\w*"
    r"|flip(ped|s)?|rot(ated|ation)?|mirror(ed)?|zoom(ed)?|nois[ey]"
)
_ORIGINAL = re.compile(r"raw|orig|or[ij]+[gj]?ina\w+|roh(daten)?|brut[eo]?s?|ham|\w*(原始|原图)\w*|исходн\w+")
_BATCH = re.compile(r"batch|parte?|partie|lot[eo]?|lotto|teil|bagian|chunk|shard|часть|партия|\w*批\w*")
_ILLUSTRATION = re.compile(
    r"(plot|figure|figura|chart|graph|grafic[oi]|grafik|graphique|preview|thumb|thumbnail|miniatura|apercu)s?"
    r"|figs|vorschau|anteprim[ae]|pratinjau|графики|превью|\w*(预览|图表)\w*"
)
_SEGMENTATION = re.compile(r"seg|segment\w*|bolutleme|сегмент\w*|\w*分割\w*")
_PERSON = re.compile(
    r"p|pt|pid|pat|pa[tcz]i?ente?[sn]?(id|nummer|nr)?|sub|subj|subjects?|suje(to|ito|t)|cas[eo]?s?|fall"
    r"|participante?s?|persona?s?|pessoa|doente"
    r"|proband|hasta|olgu|pasien|pacjent\w*|pazienti|пациент\w*|больн\w+|\w*(患者|病人|病例|환자)\w*"
)
_ID = re.compile(
    r"ids?|uid|no|nr|n|num|number|numero|nummer|numarasi|name|nom[e]?|nombre|ad[i]?|code|codigo|kodu?|key"
    r"|identifi\w+|kimli\w+|d[eou]l?|da|编号|codice|nomor|nama|kode|номер|код|ид|barcode|bcr|submitter"
)
_FILE = re.compile(
    r"\w*(file|path|datei|pfad|arquivo|archivo|fichier|chemin|caminho|dosya|文件|图像|图片|路径|файл)\w*"
    r"|imag\w+|img|bild\w*|ruta|resim|goruntu|scan|folder|\w*id"
)
_CIRCUMSTANCE = re.compile(
    r"sex[eo]?|gender|genero|geschlecht|cinsiyet|性别|age|edad|idade|alter|yas|年龄|race|ethnicity|site|hospital"
    r"|cent(er|re|ro)|scanner|plane|view|sequence|modality|slice|width|height|format|mode|shape|date|k?fold"
    r"|source|quality|reader|annotator|sesso|eta|kelamin|usia|umur|пол|возраст"
)
_PLANE_OR_SEQUENCE = re.compile(
    r"((ax|(ax|ass|aks)iale?|tra|transverse|cor|[ck]oronale?|sag|sagg?itt?ale?"
    r"|t[12](w|c|ce|gd|n|f)?|flair|dwi|adc|swi)[\W_]*)+",
    re.IGNORECASE,
)


def words_of(name: str) -> list[str]:
    """In lower case, without accents and digits: `TümörTipi_2` is `tumor` and `tipi`."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", letters))
    return re.findall(r"[^\W\d_]+", spaced.casefold().replace("ı", "i"))


def mostly(test: Callable[[str], object], names: Collection[str]) -> bool:
    """Whether at least half of the names pass."""
    return bool(names) and 2 * sum(bool(test(name)) for name in names) >= len(names)


def says_label(name: str) -> bool:
    return _has(_LABEL, name)


def says_numbered_class(name: str) -> bool:
    """Such as `grade 2` or `class_07`."""
    return _has(_KIND, name) or says_label(name)


def says_segmentation(name: str) -> bool:
    return _has(_SEGMENTATION, name)


def says_tumour_type(name: str) -> bool:
    return _has(_TUMOUR_TYPE, name)


def says_diagnosis(name: str) -> bool:
    """Such as `Gliome`, `no_tumor` or `grade 2`."""
    return says_tumour_type(name) or _has(_FINDING, name) or says_healthy(name) or says_numbered_class(name)


def says_healthy(name: str) -> bool:
    """Such as `Normal` or `sin tumor`, but not `not healthy`."""
    rest = " ".join(word for word in words_of(name) if not _WITHOUT.fullmatch(word))
    if rest and _has(_WITHOUT, name):
        return _has(_FINDING, rest) and not _has(_HEALTHY, rest)
    return _has(_HEALTHY, name)


def says_batch(name: str) -> bool:
    return _has(_BATCH, name)


def says_illustration(name: str) -> bool:
    return _has(_ILLUSTRATION, name)


def says_altered(name: str) -> bool:
    return _has(_ALTERED, name)


def says_original(name: str) -> bool:
    return _has(_ORIGINAL, name)


def says_person(name: str) -> bool:
    """Such as `P01` or `ID do paciente`, but not `patient age`."""
    words = [word for word in words_of(name) if not _ID.fullmatch(word)]
    return bool(words) and all(map(_PERSON.fullmatch, words))


def says_key(name: str) -> bool:
    """A column that names files or patients."""
    return _has(_FILE, name) or says_person(name)


def says_circumstance(name: str) -> bool:
    """A column such as sex or scanner, which nobody classifies without saying so."""
    return _has(_CIRCUMSTANCE, name)


def is_plane_or_sequence(name: str) -> bool:
    return bool(_PLANE_OR_SEQUENCE.fullmatch(name))


def has_number(name: str) -> bool:
    return bool(re.search(r"\d", name))


def is_series(names: Collection[str]) -> bool:
    """`P1` and `P2` differ in their numbers, and `glioma T1` and `meningioma T1` in their words."""
    numbers = {tuple(re.findall(r"\d+", name)) for name in names} - {()}
    return 2 * len({tuple(words_of(name)) for name in names}) <= len(numbers)


def _has(pattern: re.Pattern[str], name: str) -> bool:
    return any(map(pattern.fullmatch, words_of(name)))
