# Model-written wordings for kbqa_ask.py. X is the question's entity.
#
# A path is worded by a `things` phrase for all but its last step, inside an `asks` frame for the
# last. A step is a relation, with ~ in front if it is followed backwards. `removed` relations are
# taken out of the graph. `foreign` questions ask for what the graph never had, of an entity from
# which the step before the colon leads.

dev:
  MetaQA:
    removed: [has_genre]
    things:
      ~starred_actors: [the pictures featuring X, the movies X performed in]
      ~directed_by: [the pictures that X helmed, the films X made as director]
      ~written_by: [the movies that X penned, the films scripted by X]
      starred_actors: [the cast of X, anyone who played in X]
      directed_by: [the filmmaker behind X, whoever directed X]
      written_by: [the author of X, whoever wrote X]
      starred_actors ~starred_actors: [other pictures featuring the cast of X, movies with an actor in common with X]
      directed_by ~directed_by: [other pictures by the director of X, movies with a director in common with X]
      written_by ~written_by: [other pictures by the writer of X, movies with a writer in common with X]
    asks:
      starred_actors: ["List the cast of {}.", "Which performers were in {}?", "Tell me who played in {}."]
      directed_by: ["Name the filmmaker behind {}.", "Who was in charge of directing {}?", "I'd like to know who directed {}."]
      written_by: ["Who penned {}?", "Give me the screenwriters of {}.", "Who did the script for {}?"]
      release_year: ["When did {} come out?", "Tell me the year of {}.", "In which year did {} premiere?"]
      in_language: ["What tongue is spoken in {}?", "List the languages used in {}."]
      has_tags: ["Which keywords go with {}?", "Show me the tags for {}."]
      ~starred_actors: ["List the pictures featuring {}.", "In what has {} performed?"]
      ~directed_by: ["List the pictures directed by {}.", "Show me everything that {} has directed."]
      ~written_by: ["List the scripts by {}.", "Which pictures has {} penned?"]
      ~has_tags: ["Find films on the subject of {}.", "List the pictures tagged {}."]
    foreign:
      directed_by: ["Who composed the music for X?", "What was the budget of X?", "who produced X", "How long is X?", "which awards did X win"]
      ~starred_actors: ["Where was X born?", "who is X married to", "what is the nationality of X", "who edited the films starred by X"]
  PathQuestion:
    removed: [religion, institution]
    things:
      spouse: [the partner of X, the person X married]
      parents: [a parent of X, "X's folks"]
      children: [the offspring of X, "X's little one"]
    asks:
      gender: ["Tell me the gender of {}.", "Which sex does {} have?"]
      nationality: ["Which country is {} a citizen of?", "Give the citizenship of {}."]
      profession: ["What career did {} have?", "Tell me the trade of {}."]
      cause_of_death: ["What did {} die of?", "Give the cause of the death of {}."]
      place_of_death: ["In which town did {} die?", "Where did {} pass away?"]
      place_of_birth: ["In which town was {} born?", "Give the birthplace of {}."]
      ethnicity: ["Which ethnic group does {} belong to?"]
      location: ["Where does {} reside?"]
      children: ["List the children of {}.", "Who was born to {}?"]
      parents: ["Name the parents of {}.", "Who raised {}?"]
      spouse: ["Who is married to {}?", "Name the partner of {}."]
    foreign:
      spouse: ["what is the height of X 's spouse ?", "what is X 's wife 's salary ?", "who is the boss of X 's husband ?", "What car does X drive?"]
      parents: ["which language does X 's father speak ?", "what is the hobby of mother of X ?", "who is the friend of X 's dad ?", "what is the party of X 's parent ?"]
  Books:
    removed: [published_by]
    things:
      written_by: [the novelist behind X, whoever penned X]
      ~written_by: [the works of X, the titles that X authored]
    asks:
      written_by: ["Who penned {}?", "Name the writer of {}.", "Whose work is {}?"]
      genre: ["Which category does {} fall in?", "Tell me the genre of {}.", "What sort of story is {}?"]
      published_in: ["When did {} appear?", "Give the year of publication of {}.", "What year is {} from?"]
      born_in: ["Where does {} come from?", "Name the home town of {}.", "In which city was {} born?"]
      ~written_by: ["List the books by {}.", "Which titles has {} authored?", "Show me the novels of {}."]
    foreign:
      written_by: ["what is the price of X?", "who translated X?", "who illustrated X?", "what is the ISBN of X?", "where is X set?", "what language is X in?"]
      born_in: ["when was X born?", "where did X die?", "what did X study?", "who is the agent of X?", "where does X live?"]
  Countries:
    removed: [script]
    templates:
      currency: ["what currency does X use?", "what is the money of X?", "X pays in which currency?"]
      official_language: ["what is the official language of X?", "which languages are spoken in X?", "what do people speak in X?"]
      time_zone: ["which time zones does X have?", "what time zone is X in?"]
      ~currency: ["which countries use the X?", "where is the X legal tender?", "who pays with the X?"]
      ~official_language: ["where is X an official language?", "which countries speak X?"]
      currency ~currency: ["which countries have the same currency as X?", "who else uses the currency of X?"]
      ~official_language currency: ["what currencies do countries that speak X use?", "which money is used where X is official?"]
      script: ["which script is X written in?", "what alphabet does X use?"]
      official_language script: ["which scripts do the languages of X use?"]
    things:
      ~official_language: [the X-speaking nations, states whose language is X]
    asks:
      currency: ["Name the monetary unit of {}.", "What can I pay with in {}?", "Tell me the currencies used by {}."]
      official_language: ["Which tongue is official in {}?", "List the languages of {}."]
      time_zone: ["Give me the timezone for {}.", "Which zones do the clocks of {} follow?"]
      ~currency: ["List the nations that pay in {}.", "Which states have adopted the {}?"]
      ~official_language: ["List the nations where {} is spoken.", "In which places do they talk {}?"]
    foreign:
      currency: ["what is the capital of X?", "who is the president of X?", "which countries border X?", "what is the area of X?", "what is the climate of X?", "what religion do people follow in X?"]
      ~currency: ["what is the exchange rate of the X?", "who prints the X?", "when was the X introduced?"]
      ~official_language: ["which family does X belong to?", "what are the dialects of X?"]

dev2:
  MetaQA:
    removed: [in_language]
    things:
      ~starred_actors: [the films in which X had a role, "the movies with X in the cast"]
      ~directed_by: [the features X has directed, the movies that have X as their director]
      ~written_by: [the features X has written, the films with a screenplay by X]
      starred_actors: [the stars of X, the people who acted in X]
      directed_by: [the person who directed X, "X's director"]
      written_by: [the person who wrote X, "X's scriptwriter"]
      starred_actors ~starred_actors: [the other films that the stars of X were in, the other features with actors from X]
      directed_by ~directed_by: ["the other films from X's director", the other features made by the person who directed X]
      written_by ~written_by: ["the other films from X's scriptwriter", the other features written by the person who wrote X]
    asks:
      starred_actors: ["Who had a role in {}?", "Could you name the cast members of {}?", "Which actors can be seen in {}?"]
      directed_by: ["By whom was {} directed?", "Please give the director of {}.", "Who did the directing on {}?"]
      written_by: ["Who gets the writing credit for {}?", "Please name the scriptwriter of {}.", "Who authored {}?"]
      release_year: ["When did {} hit cinemas?", "Please give the year of release of {}.", "What year does {} date from?"]
      has_genre: ["How would you categorise {} by genre?", "What style of film is {}?", "Please list the genres for {}."]
      has_tags: ["What themes does {} deal with?", "How is {} tagged?"]
      ~starred_actors: ["Which features had {} in the cast?", "Please list the acting credits of {}."]
      ~directed_by: ["Which features have {} as their director?", "Please list the directing credits of {}."]
      ~written_by: ["Which features have a screenplay by {}?", "Please list the writing credits of {}."]
      ~has_tags: ["Which features deal with the theme {}?", "I am looking for films about {}."]
    foreign:
      directed_by: ["Where was X filmed?", "which studio distributed X", "What did X earn at the box office?", "who was the cinematographer of X", "what is the sequel to X"]
      ~directed_by: ["How old is X?", "which school did X attend", "who are the children of X", "who designed the costumes of the films directed by X", "Which prizes has X received?"]
  PathQuestion:
    removed: [ethnicity, profession]
    things:
      spouse: [the one who is married to X, "X's marriage partner"]
      parents: ["X's mum or dad", the parent that X has]
      children: [the child that X had, "X's descendant"]
    asks:
      gender: ["Please state the sex of {}.", "Which gender is recorded for {}?"]
      nationality: ["Of which nation is {} a national?", "Which country does {} hail from?"]
      religion: ["Which creed does {} follow?", "Please state the religious affiliation of {}."]
      institution: ["Which university did {} attend?", "At which school did {} study?"]
      cause_of_death: ["What was fatal to {}?", "From what cause did {} die?"]
      place_of_death: ["At what place did {} die?", "Please state where {} died."]
      place_of_birth: ["At what place was {} born?", "Please state where {} was born."]
      location: ["In what place does {} live?"]
      children: ["Which kids does {} have?", "Please name the sons and daughters of {}."]
      parents: ["Which parents does {} have?", "Please name the mother or father of {}."]
      spouse: ["Whom did {} marry?", "Please name the spouse of {}."]
    foreign:
      children: ["what is the weight of X 's kid ?", "what is X 's son 's eye colour ?", "who is the teacher of X 's daughter ?", "which sport does X 's child play ?", "What did X invent?"]
      spouse: ["what is the net worth of X 's wife ?", "what is the nickname of X 's couple ?", "which award did X 's husband win ?", "who is the doctor of spouse of X ?", "Which instrument does X play?"]
  # It has no questions of its own, so `templates` word its examples.
  Freebase:
    domains: [music., sports., education.]
    removed: [music.group_member.instruments_played, music.instrument.instrumentalists,
              education.educational_institution.school_type, education.school_category.schools_of_this_kind]
    templates:
      music.artist.genre: ["what genre does X play?", "what kind of music does X make?"]
      music.artist.label: ["which label is X signed to?", "what is the record label of X?"]
      music.artist.origin: ["where is X from?", "what is the origin of X?"]
      music.record_label.artist: ["which artists are on X?", "who is signed to X?"]
      music.genre.subgenre: ["what are the subgenres of X?", "which genres grew out of X?"]
      sports.sports_team.sport: ["what sport does X play?", "X is a team in which sport?"]
      sports.sports_team.colors: ["what are the team colors of X?", "which colors does X wear?"]
      sports.sports_team_location.teams: ["which teams are based in X?", "what teams play in X?"]
      sports.sports_team_location.teams sports.sports_team.sport: ["what sports do the teams in X play?", "the teams based in X play which sports?"]
      ~music.artist.origin music.artist.genre: ["what genres do artists from X play?", "what kind of music do musicians from X make?"]
      music.group_member.instruments_played: ["what instrument does X play?", "which instruments can X play?"]
      education.educational_institution.school_type: ["what type of school is X?", "what kind of institution is X?"]
    things:
      sports.sports_team_location.teams: [the clubs located in X, "X's teams"]
      ~music.artist.origin: [the bands that come from X, the acts that originated in X]
    asks:
      music.artist.genre: ["Which musical styles are associated with {}?", "Please list the genres of {}."]
      music.artist.label: ["Which record company puts out {}?", "Please name the labels that {} has recorded for."]
      music.artist.origin: ["Which place does {} hail from?", "Where did {} originate?"]
      music.record_label.artist: ["Please list the musicians who record for {}.", "Which acts has {} signed?"]
      music.genre.subgenre: ["Which styles branched off from {}?", "Please list every subgenre under {}."]
      sports.sports_team.sport: ["In which sport can I watch {} compete?", "Please name the sport of {}."]
      sports.sports_team.colors: ["Which colours are on the kit of {}?", "Please list the colors used by {}."]
      sports.sports_team_location.teams: ["Which sports clubs call {} home?", "Please list the teams located in {}."]
    foreign:
      music.artist.genre: ["who is the manager of X?", "what is the net worth of X?", "Which films has X appeared in?", "what religion is X?", "who is X married to?"]
      sports.sports_team.colors: ["who sponsors X?", "what is the ticket price at X?", "Which airline does X use?", "what is the website of X?", "which newspaper covers X?"]

dev3:
  MetaQA:
    removed: [has_genre]
    things:
      ~starred_actors: [the movies where X is one of the actors, the films X has acted in]
      ~directed_by: [the films shot under the direction of X, the movies X was the director on]
      ~written_by: [the movies X wrote the script for, the films that credit X as a writer]
      starred_actors: [the actors appearing in X, the performers from X]
      directed_by: [the director responsible for X, the one who directed X]
      written_by: [the screenwriter behind X, the writer credited on X]
      starred_actors ~starred_actors: [the other movies that the actors in X have appeared in, any other films starring someone from X]
      directed_by ~directed_by: [the rest of the movies by whoever directed X, any other films with the same director as X]
      written_by ~written_by: [the rest of the movies by whoever wrote X, any other films with the same screenwriter as X]
    asks:
      starred_actors: ["Who's in the cast of {}?", "actors in {}", "Do you know who appears on screen in {}?"]
      directed_by: ["Who sat in the director's chair for {}?", "any idea who directed {}?", "Identify the directors credited on {}."]
      written_by: ["Who came up with the screenplay for {}?", "writers of {}", "Can you tell me who scripted {}?"]
      release_year: ["What year did audiences first get to see {}?", "release year for {}", "Remind me when {} first opened in theaters."]
      in_language: ["What language do the characters speak in {}?", "original language of {}", "I was wondering what language the dialogue is in for {}."]
      has_tags: ["What tags have people given {}?", "Can I get the keywords attached to {}?"]
      ~starred_actors: ["What movies can I see {} act in?", "Pull up the films starring {}."]
      ~directed_by: ["What's been directed by {}?", "Could you find me the movies made under the direction of {}?"]
      ~written_by: ["Which movies got their script from {}?", "I need a list of films written by {}."]
      ~has_tags: ["Got any movies with the tag {}?", "Which films come up under the keyword {}?"]
    foreign:
      starred_actors: ["What's the age rating for X?", "is there a streaming service that carries X", "Who did the special effects on X?",
                       "X running time in minutes", "Can you tell me which festival first screened X?"]
      ~written_by: ["Where did X grow up?", "how tall is X", "Which talent agency represents X?", "How much did the movies written by X cost to make?",
                    "I'd like to know X's date of birth."]
  PathQuestion:
    removed: [nationality, location]
    things:
      spouse: ["X's husband or wife", the person X got married to]
      parents: ["one of X's parents", the father or mother of X]
      children: ["X's son or daughter", the kid of X]
    asks:
      gender: ["Is {} a man or a woman?", "was {} male or female"]
      religion: ["What faith does {} practise?", "Do you know what religion {} belonged to?"]
      institution: ["Where did {} get an education?", "What college or school did {} go to?"]
      ethnicity: ["What's the ethnic background of {}?", "I'm curious what ethnicity {} is."]
      profession: ["What did {} do for a living?", "What line of work was {} in?"]
      cause_of_death: ["What killed {}?", "Can you tell me how {} died?"]
      place_of_death: ["Where was {} at the time of death?", "Any idea what city {} died in?"]
      place_of_birth: ["Whereabouts was {} born?", "birthplace of {}"]
      children: ["Who are the kids of {}?", "I'd like the names of any children {} had."]
      parents: ["Whose child is {}?", "Who were the mom and dad of {}?"]
      spouse: ["Who did {} tie the knot with?", "To whom was {} wed?"]
    foreign:
      parents: ["What year was X's mother born?", "where is X's father buried", "Which books did the dad of X write?", "How old was X's parent at death?",
                "What is X's star sign?"]
      children: ["What hair color does X's daughter have?", "who were the godparents of X's son", "Could you tell me the birthday of X's child?",
                 "what pets did the kid of X keep", "What was X's favorite food?"]
  Freebase:
    domains: [location., tv., medicine., organization.]
    removed: [medicine.disease.risk_factors, medicine.risk_factor.diseases,
              location.location.time_zones, time.time_zone.locations_in_this_time_zone]
    templates:
      location.country.capital: ["What's the capital city of X?", "which city serves as X's capital"]
      location.country.form_of_government: ["What form of government does X have?", "how is X governed"]
      location.location.people_born_here: ["Who was born in X?", "famous people whose birthplace is X"]
      tv.tv_program.genre: ["What kind of show is X?", "which genres does the series X fall under"]
      tv.tv_program.program_creator: ["Who created the show X?", "who is the creator of X"]
      tv.tv_program.country_of_origin: ["Which country is the show X from?", "what country was X made in"]
      medicine.disease.symptoms: ["What are the symptoms of X?", "what signs does someone with X show"]
      organization.organization.founders: ["Who founded X?", "who were the founders of X"]
      tv.tv_program_creator.programs_created tv.tv_program.genre: ["What genres are the shows created by X?", "the series X created belong to which genres"]
      medicine.notable_person_with_medical_condition.condition medicine.disease.symptoms:
        ["What are the symptoms of the condition X had?", "the illness X suffered from causes which symptoms"]
      medicine.disease.risk_factors: ["What are the risk factors for X?", "what makes you more likely to get X"]
      location.location.time_zones: ["Which time zone applies in X?", "X is on what time zone"]
    things:
      tv.tv_program_creator.programs_created: [the TV series that X came up with, the programmes with X as their creator]
      medicine.notable_person_with_medical_condition.condition: [the disease X was diagnosed with, "X's medical condition"]
    asks:
      location.country.capital: ["Where is the seat of government of {}?", "Remind me what {} has as its capital."]
      location.country.form_of_government: ["What political system is in place in {}?", "Could you tell me the type of government in {}?"]
      location.location.people_born_here: ["Which notable people are natives of {}?", "Do you know of anyone born in {}?"]
      tv.tv_program.genre: ["What TV genre would you file {} under?", "genres of {}"]
      tv.tv_program.program_creator: ["Who came up with the series {}?", "Identify the person credited with creating {}."]
      tv.tv_program.country_of_origin: ["In which nation did the programme {} originate?", "country of origin of {}"]
      medicine.disease.symptoms: ["How does {} present in patients?", "What symptoms should I look out for with {}?"]
      organization.organization.founders: ["Who started {}?", "I'd like to know by whom {} was established."]
    foreign:
      tv.tv_program.genre: ["What time does X air?", "what channel is X on", "How many Emmys has X won?",
                            "Can you tell me who directed the pilot of X?"]
      location.country.capital: ["What's the national dish of X?", "dialing code for X", "Which side of the road do they drive on in X?"]
      medicine.disease.symptoms: ["Who first discovered X?", "how long does it take to recover from X", "Which test is used to diagnose X?"]

# Written by a model that had seen neither the code nor its errors. Nothing was tuned on these.
test:
  MetaQA:
    removed: [in_language]
    things:
      ~starred_actors: [the movies X appeared in, films featuring X]
      ~directed_by: [the films X directed, movies with X as director]
      ~written_by: [the movies scripted by X, films that X wrote the screenplay for]
      starred_actors: [the cast members of X, the people who acted in X]
      directed_by: ["X's director", the filmmaker who directed X]
      written_by: [the screenwriter of X, the person who penned X]
      starred_actors ~starred_actors: [other movies that have a cast member in common with X, the other films the actors from X were in]
      directed_by ~directed_by: [other films from the director of X, the other movies directed by the same person as X]
      written_by ~written_by: [other movies by the writer of X, the other films that share a screenwriter with X]
    asks:
      starred_actors: ["Who plays in {}?", "Show me the cast of {}", "actors in {}"]
      directed_by: ["Who was the director on {}?", "Tell me who directed {}.", "director of {}"]
      written_by: ["Who did the script for {}?", "I'd like to know who wrote {}", "screenwriters for {}"]
      release_year: ["What year did {} come out?", "When did {} hit theaters?", "year of release for {}"]
      has_genre: ["What genre would you call {}?", "Which genres apply to {}?", "give me the film genre of {}"]
      has_tags: ["What tags have people given {}?", "keywords for {}"]
      ~starred_actors: ["What movies can I see {} in?", "List the films starring {}"]
      ~directed_by: ["Which pictures were directed by {}?", "find movies with {} in the director's chair"]
      ~written_by: ["Which films have a screenplay by {}?", "movies written by {} please"]
      ~has_tags: ["Which movies are tagged {}?", "Find me films with the keyword {}"]
    foreign:
      starred_actors:
        - "How much did X make at the box office?"
        - "Who composed the score for X?"
        - "running time of X"
        - "Where was X filmed?"
        - "Tell me which studio released X."
      ~directed_by:
        - "Where was X born?"
        - "Who is X married to?"
        - "List the awards X has won"
        - "X nationality"
        - "Which film school did X go to?"
  PathQuestion:
    removed: [profession, ethnicity]
    things:
      spouse: [the person X married, "X's husband or wife"]
      parents: [a parent of X, "X's mother or father"]
      children: ["X's kids", the offspring of X]
    asks:
      spouse: ["Who was married to {}?", "name the spouse of {}"]
      parents: ["Who were the mother and father of {}?", "parents of {}"]
      children: ["What children did {} have?", "List the sons and daughters of {}."]
      gender: ["What is the sex of {}?", "gender of {}"]
      nationality: ["Which country did {} hold citizenship in?", "Tell me the nationality of {}"]
      religion: ["What faith did {} follow?", "religious affiliation of {}"]
      institution: ["Where did {} study?", "Which school or university did {} attend?"]
      cause_of_death: ["What did {} die of?", "I want to know what killed {}"]
      place_of_death: ["Where did {} pass away?", "place of death for {}"]
      place_of_birth: ["Do you know the birth town of {}?", "birthplace of {}"]
      location: ["Where did {} live?", "Give me the place of residence of {}."]
    foreign:
      spouse:
        - "When did X get married?"
        - "Where is X buried?"
        - "What languages did X speak?"
        - "height of X"
        - "Tell me which political party X belonged to."
      children:
        - "What year was X born?"
        - "Which honours or prizes did X receive?"
        - "X's nickname"
        - "Who was the best friend of X?"
        - "List the books X wrote"
  Freebase:
    domains: [film., people., influence.]
    removed:
      - film.film.music
      - film.music_contributor.film
      - people.deceased_person.cause_of_death
      - people.cause_of_death.people
    templates:
      film.film.directed_by: ["Who directed X?", "Who is the director of X?"]
      film.film.production_companies: ["Which company produced X?", "What are the production companies of X?"]
      film.film.featured_film_locations: ["Where was X filmed?", "What are the filming locations of X?"]
      film.film.cinematography: ["Who was the cinematographer of X?", "Who did the cinematography for X?"]
      film.writer.film: ["Which films did X write?", "What movies were written by X?"]
      people.person.place_of_birth: ["Where was X born?", "What is the place of birth of X?"]
      people.person.profession: ["What is the profession of X?", "What job does X have?"]
      influence.influence_node.influenced_by: ["Who influenced X?", "Who was X influenced by?"]
      film.film.directed_by people.person.nationality: ["What is the nationality of the director of X?", "Which country is the director of X from?"]
      film.writer.film film.film.genre: ["What genres are the films written by X?", "What is the genre of the movies X wrote?"]
      film.film.music: ["Who composed the music for X?", "Who is the composer of X?"]
      people.deceased_person.cause_of_death: ["How did X die?", "What was the cause of death of X?"]
    things:
      film.film.directed_by: [the person who directed X, "X's director"]
      film.writer.film: [the movies X scripted, films with a screenplay by X]
    asks:
      film.film.directed_by: ["Which filmmaker helmed {}?", "tell me who was in charge of directing {}"]
      film.film.production_companies: ["What studio made {}?", "production house behind {}"]
      film.film.featured_film_locations: ["Where did they shoot {}?", "List the places used for filming {}."]
      film.film.cinematography: ["Who was director of photography on {}?", "cinematographer for {}"]
      film.writer.film: ["What has {} written for the big screen?", "Show me the screenwriting credits of {}"]
      people.person.place_of_birth: ["birthplace of {}", "Do you know which city {} was born in?"]
      people.person.profession: ["What does {} do for a living?", "occupation of {}"]
      influence.influence_node.influenced_by: ["Who did {} draw inspiration from?", "Name the main influences on {}."]
      people.person.nationality: ["What country is {} a citizen of?", "give me the nationality of {}"]
      film.film.genre: ["What kinds of film are {}?", "list the genres for {}"]
    foreign:
      film.film.directed_by:
        - "What was the budget for X?"
        - "box office takings of X"
        - "Which Oscars did X win?"
        - "Where can I stream X?"
        - "Tell me the age rating of X."
      people.person.place_of_birth:
        - "What is X's net worth?"
        - "Which political party does X support?"
        - "X eye colour"
        - "What instrument does X play?"
        - "Show me the awards X has received"
