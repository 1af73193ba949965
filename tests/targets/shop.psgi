# A web application whose cache of pages only grows.
use strict;
use warnings;

my %rendered;

sub {
    my $path = shift->{PATH_INFO};
    undef %rendered if $path eq '/forget';
    my $page = $path =~ m{^/page/} ? $rendered{$path} //= {title => "Page $path", html => join '', map { "<p>$_ of $path</p>" } 1 .. 800} : {};
    return [200, ['Content-Type' => 'text/plain'], [$$ . ' ' . length($page->{html} // '')]];
};
